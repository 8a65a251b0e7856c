"""What every layer needs: the errors, reading and writing users' files, and safe forks."""
