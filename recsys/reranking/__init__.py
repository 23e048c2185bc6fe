"""The fair arm, built from the backbone's item vectors."""
