from tests.support.collector import collector_program

print(collector_program())
