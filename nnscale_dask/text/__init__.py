"""Prose as numbers: counts of its terms, their TF-IDF and its reduction, and a model's embeddings."""
