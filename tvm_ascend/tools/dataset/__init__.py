"""A folder of inputs run into a folder of outputs, here or on RPC servers."""
