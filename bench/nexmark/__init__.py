"""Nexmark: queries over a stream of persons, auctions and bids."""
