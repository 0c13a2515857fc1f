def calc(gross, discount):
    return gross - discount
