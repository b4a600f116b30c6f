-- Overflow
i + 1
i * 2
n * n
CAST(i AS TINYINT)
CAST(x AS INT)
CAST(d AS DECIMAL(5,2))

-- Division by zero
1 / i
1 % i
1 / x
1 / d

-- Text that is not a value of the type
CAST(s AS INT)
CAST('1.5' AS INT)
CAST(s AS DATE)
CAST('2023-02-29' AS DATE)
CAST(s AS BOOLEAN)
s = 1

-- Types that do not go together
flag + 1
day = 1
