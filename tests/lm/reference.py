"""The smoothers as textbooks give them, over dictionaries. Slow, and independent of the package."""

from collections import Counter, defaultdict
from functools import cache

BOS, EOS, UNK = "<s>", "</s>", "<unk>"


class Reference:
    def __init__(self, lines, order, smoothing, *, k=1.0, weights=None, discounts=None, prune=(0,)):
        self.order, self.smoothing, self.k = order, smoothing, k
        self.weights, self.given_discounts, self.prune = weights, discounts, prune
        self.raw = Counter()
        for line in lines:
            words = (BOS, *line.split(), EOS)
            for end in range(2, len(words) + 1):
                self.raw.update(words[start:end] for start in range(max(0, end - order), end))
        self.words = sorted({gram[0] for gram in self.raw if len(gram) == 1} | {UNK})
        self.tokens = sum(count for gram, count in self.raw.items() if len(gram) == 1)
        preceded = Counter(gram[1:] for gram in self.raw if len(gram) > 1)
        self.after = defaultdict(dict)
        for gram, count in self.raw.items():
            if smoothing.endswith("kneser-ney") and len(gram) < order and gram[0] != BOS:
                count = preceded[gram]
            self.after[gram[:-1]][gram[-1]] = count
        self.after = dict(self.after)
        self.prob, self.counts_of_counts = cache(self._prob), cache(self._counts_of_counts)

    def _counts_of_counts(self, order):
        rows = (row for context, row in self.after.items() if len(context) == order - 1)
        return Counter(count for row in rows for count in row.values())

    def discount(self, order, count):
        n = self.counts_of_counts(order)
        if self.given_discounts:
            return nth(self.given_discounts, order)
        if self.smoothing == "katz":
            for top in (5, 4, 3, 2):
                if all(n[c] for c in range(1, top + 2)) and (top + 1) * n[top + 1] < n[1]:
                    share = (top + 1) * n[top + 1] / n[1]
                    turing = {c: (c + 1) * n[c + 1] / n[c] for c in range(1, top + 1)}
                    ratios = {c: (turing[c] / c - share) / (1 - share) for c in turing}
                    if all(1e-10 < ratio < 1 - 1e-10 for ratio in ratios.values()):
                        return count * (1 - ratios.get(count, 1))
            return 0.5
        if self.smoothing != "modified-kneser-ney":
            return n[1] / (n[1] + 2 * n[2]) if n[1] and n[2] else 0.5
        three = [0.5, 1.0, 1.5]
        if n[1] and n[2] and n[3]:
            y = n[1] / (n[1] + 2 * n[2])
            estimated = [c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3)]
            three = estimated if min(estimated) > 0 else three
        return three[min(count, 3) - 1]

    def own_shares(self, context):
        """What each kept word gets from this order alone."""
        row, order = self.after[context], len(context) + 1
        total = sum(row.values())
        kept = {w: c for w, c in row.items() if self.raw[(*context, w)] > nth(self.prune, order)}
        if self.smoothing == "mle":
            return {w: c / total for w, c in kept.items()}
        if self.smoothing == "witten-bell":
            return {w: c / (total + len(row)) for w, c in kept.items()}
        if self.smoothing == "add-k":
            return {w: c / (total + self.k * len(self.words)) for w, c in kept.items()}
        if self.smoothing == "interpolated":
            usual = min(max(1 - self.counts_of_counts(order)[1] / self.tokens, 0.05), 0.95)
            weight = nth(self.weights, order) if self.weights else usual
            return {w: weight * c / total for w, c in kept.items()}
        left = {w: c - self.discount(order, c) for w, c in kept.items()}
        if self.smoothing == "katz" and sum(left.values()) == total:
            total += 1
        return {w: c / total for w, c in left.items()}

    def _prob(self, word, context):
        context = context[max(0, len(context) - self.order + 1) :]
        uniform = 1 / len(self.words)
        if self.smoothing == "add-k":
            is_whole = len(context) == self.order - 1 or context[:1] == (BOS,)
            if not (is_whole and context in self.after):
                return uniform
            own = self.own_shares(context)
            return own.get(word, 0) + (1 - sum(own.values())) * uniform
        lower = self.prob(word, context[1:]) if context else uniform
        if context not in self.after:
            return lower
        own = self.own_shares(context)
        left = max(1 - sum(own.values()), 0)
        if self.smoothing == "katz" and context and len(own) < len(self.words):
            unseen = sum(self.prob(w, context[1:]) for w in self.words if w not in own)
            return own[word] if word in own else left * lower / unseen
        return own.get(word, 0) + left * lower


def nth(values, order):
    return values[min(order, len(values)) - 1]


def read_arpa(text):
    """Each n-gram's log probability and back-off."""
    entries, order = {}, 0
    for line in text[text.rindex("\\data\\") :].split("\n"):
        fields = line.replace("<UNK>", UNK).encode().split()
        if line.startswith("\\") and "-grams" in line:
            order = int(line[1 : line.index("-")])
        elif order and len(fields) > order:
            gram = tuple(word.decode() for word in fields[1 : order + 1])
            entries[gram] = float(fields[0]), float(fields[-1]) if len(fields) > order + 1 else 0.0
    return entries


def backed_off(entries, gram):
    """The log probability of an n-gram's last word, by the definition of the ARPA format."""
    if gram in entries:
        return entries[gram][0]
    return entries.get(gram[:-1], (0, 0))[1] + backed_off(entries, gram[1:])
