"""Losses, Bayes actions, abstention, risk attitudes and capacity."""
