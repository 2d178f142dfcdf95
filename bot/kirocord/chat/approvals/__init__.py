"""Puts the agent's tool requests and questions to people."""
