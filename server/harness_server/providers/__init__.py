"""Model servers: three wire formats behind one interface."""
