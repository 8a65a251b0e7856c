"""What runs outside the regions: the virtual machine's program and the AI CPU's code."""
