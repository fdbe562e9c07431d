"""Who is running, who started it, and what orders one actor after another."""
