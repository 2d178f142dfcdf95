"""Project, agent, model, effort and mode: what a place has, and who may pick what."""
