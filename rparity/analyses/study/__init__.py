"""What the analyses of one study and a formula share: the case, its design, and fits of mixed models."""
