"""Many objects at a time: their fields, texts, entries and references as columns."""
