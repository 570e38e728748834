"""How close digests come to exact quantiles, beside other sketches. See docs/accuracy.md."""
