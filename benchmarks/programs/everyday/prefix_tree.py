"""A trie of instances that hold dicts, and a count of the words under many prefixes."""
import random

class Trie:
    def __init__(self):
        self.children, self.count = {}, 0

    def add(self, word):
        node = self
        for letter in word:
            if letter not in node.children:
                node.children[letter] = Trie()
            node = node.children[letter]
            node.count += 1

    def starting_with(self, prefix):
        node = self
        for letter in prefix:
            node = node.children.get(letter)
            if node is None:
                return 0
        return node.count

def prefix_tree(words):
    trie = Trie()
    for word in words:
        trie.add(word)
    return sum(trie.starting_with(word[::-1][:5]) for word in words)

# --- calls
def calls():
    source = random.Random(16)
    yield prefix_tree, (["".join(source.choices("abcd", k=source.randint(3, 9))) for _ in range(50_000)],)
