"""One turn of work: the loop, the gate and the limits."""
