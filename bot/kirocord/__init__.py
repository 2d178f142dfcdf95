"""Puts an ACP coding agent in a team's chat. No module here is a public interface."""
