"""The processes behind `faircda serve`."""
