#error "This is for the 950 alone."
