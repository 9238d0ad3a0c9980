"""Flocking, with dataclasses of vectors that have operators."""
import math
import random
from dataclasses import dataclass

@dataclass
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Vector(self.x - other.x, self.y - other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

@dataclass
class Bird:
    place: Vector
    speed: Vector

def boids(flock, steps):
    for _ in range(steps):
        for bird in flock:
            near = [other for other in flock if other is not bird and math.hypot(other.place.x - bird.place.x, other.place.y - bird.place.y) < 0.3]
            for other in near:
                bird.speed = bird.speed + (other.speed - bird.speed) * (0.05 / len(near))
        for bird in flock:
            bird.place = bird.place + bird.speed * 0.01
    return [(bird.place.x, bird.place.y) for bird in flock]

# --- calls
def calls():
    draw = random.Random(13).random
    yield boids, ([Bird(Vector(draw(), draw()), Vector(draw() - 0.5, draw() - 0.5)) for _ in range(100)], 30)
