"""The tensors that a run is given: from files, or seeded."""
