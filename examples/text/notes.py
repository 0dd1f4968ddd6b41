"""Classify maintenance notes, with paper 2's augmentation for text: word removal and shuffling."""

import csv
import random
import re
from itertools import pairwise
from zlib import crc32

import torch
from torch import nn

from bract.tasks.supervised import Classifier

BUCKETS, LENGTH = 4096, 48


class Notes(Classifier):
    """A CSV file with the columns `note` and `fault`."""

    removal: float = 0.1  # the chance that a word is dropped
    shuffling: float = 0.2  # the chance that a note's words are shuffled
    learning_rate = 0.03
    epochs = 3

    def model(self):
        words = nn.EmbeddingBag(BUCKETS, 12, padding_idx=0)
        nn.init.normal_(words.weight, std=0.05)
        return nn.Sequential(words, nn.Linear(12, len(self.classes)))

    def examples(self, path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [(row["note"], row["fault"]) for row in csv.DictReader(file)]

    def prepare(self, notes, *, training):
        sentences = (re.findall(r"\w+", note.lower()) for note in notes)
        return torch.tensor([encoded(self.augmented(words) if training else words) for words in sentences])

    def augmented(self, words):
        kept = [word for word in words if random.random() >= self.removal] or words
        return random.sample(kept, len(kept)) if random.random() < self.shuffling else kept

    def observed(self, case, folder):
        return case["note"]


def encoded(words):
    """Words and pairs of neighbours, hashed, so that the sites need not share a vocabulary."""
    terms = [*words, *map(" ".join, pairwise(words))][:LENGTH]
    return [1 + crc32(term.encode()) % (BUCKETS - 1) for term in terms] + [0] * (LENGTH - len(terms))
