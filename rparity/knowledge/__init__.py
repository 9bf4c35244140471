"""What is known of R: its conventions, and where cytepool departs from it on purpose."""
