"""The few holders that explain a heap, or its growth."""
