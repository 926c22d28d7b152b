"""All wording and layout: findings from facts, and one module for each output format."""
