"""A backtracking solver on a list of lists."""

def allowed(board, row, column, digit):
    if digit in board[row] or any(board[r][column] == digit for r in range(9)):
        return False
    top, left = row // 3 * 3, column // 3 * 3
    return all(board[top + r][left + c] != digit for r in range(3) for c in range(3))

def solve(board):
    for row in range(9):
        for column in range(9):
            if board[row][column] == 0:
                for digit in range(1, 10):
                    if allowed(board, row, column, digit):
                        board[row][column] = digit
                        if solve(board):
                            return True
                        board[row][column] = 0
                return False
    return True

# --- calls
def calls():
    full = [[(3 * r + r // 3 + 5 * c) % 9 + 1 for c in range(9)] for r in range(9)]
    yield solve, ([[digit * ((r * r + 3 * c) % 7 < 2) for c, digit in enumerate(row)] for r, row in enumerate(full)],)
