"""Finding the fields that fight over a cacheline."""
