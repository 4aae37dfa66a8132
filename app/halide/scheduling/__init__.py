"""The scheduling directives."""
