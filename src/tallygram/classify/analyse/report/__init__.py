"""The HTML report of an evaluation: its template, its charts and the mistakes that it quotes."""
