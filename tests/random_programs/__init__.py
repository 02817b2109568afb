"""Random programs: drawing them as source text, checking them against oracles, and shrinking failures."""
