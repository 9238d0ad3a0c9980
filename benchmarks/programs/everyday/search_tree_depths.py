"""A binary search tree of instances, filled by a loop and measured by recursion."""
import random

class Node:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None

def insert(root, key):
    node = root
    while True:
        if key < node.key:
            if node.left is None:
                node.left = Node(key)
                return
            node = node.left
        else:
            if node.right is None:
                node.right = Node(key)
                return
            node = node.right

def height(node):
    return 0 if node is None else 1 + max(height(node.left), height(node.right))

def search_tree_depths(keys):
    root, heights = Node(keys[0]), []
    for count, key in enumerate(keys[1:]):
        insert(root, key)
        if count % 2000 == 0:
            heights.append(height(root))
    return heights

# --- calls
def calls():
    source = random.Random(6)
    yield search_tree_depths, ([source.random() for _ in range(30_000)],)
