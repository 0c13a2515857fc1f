def is_odd(number):
    return number % 2 == 1
