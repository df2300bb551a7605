"""The values, errors and spellings that daemon and client share."""
