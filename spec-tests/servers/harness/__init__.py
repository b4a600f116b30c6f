"""Installs and starts the servers, and drives the command against them."""
