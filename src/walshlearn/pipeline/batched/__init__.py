"""`learn` where calls are scarce: each batch is full, and all work shares it."""
