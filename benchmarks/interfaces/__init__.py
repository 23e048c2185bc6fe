"""Every command, route and public Python call, on a small and a large simulated input."""
