"""Minimax for noughts and crosses, on a list of strings, by recursion."""
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]

def winner(board):
    for a, b, c in LINES:
        if board[a] != " " and board[a] == board[b] == board[c]:
            return board[a]
    return None

def game_search(board, player):
    if (won := winner(board)) is not None:
        return 1 if won == "X" else -1
    scores = []
    for place in range(9):
        if board[place] == " ":
            board[place] = player
            scores.append(game_search(board, "O" if player == "X" else "X"))
            board[place] = " "
    if not scores:
        return 0
    return max(scores) if player == "X" else min(scores)

# --- calls
def calls():
    yield game_search, (list("X        "), "O")
