import helpers
from banner import banner

print(banner("daily report"))
print(helpers.title(" all is well "))
