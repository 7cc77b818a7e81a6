"""Readers and writers of types and signatures."""
