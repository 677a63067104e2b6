"""Damage for the seeded fuzz tests. FUZZ_ROUNDS=5000 makes them run longer."""


def mutated(data, draw):
    data = bytearray(data)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(data) + 1)
        data[at : at + draw.choice([0, 1, 1, 1, 4, len(data)])] = draw.randbytes(draw.choice([0, 1, 1, 1, 4]))
    return bytes(data)
