-- Null
i <> 7
NOT (i = 7)
n <=> NULL
NOT (n <=> 2)
n IS DISTINCT FROM 3
i IN (7, NULL)
i NOT IN (7, NULL)
i NOT IN (7, 0)
flag OR i = 0
NOT (flag AND i = 7)
flag IS NOT TRUE
flag IS NULL
i NOT BETWEEN 0 AND n
st.a IS NULL
st IS NOT NULL

-- NaN is the largest number and equals itself; the two zeros are equal
x > 1e300
x = 0
x >= 0
x < 0
x = x
x IN (0.0, 2.5)
x = CAST('NaN' AS DOUBLE)
NOT (x < 5)
f = 0.1
f > 0.1
f = 16777217

-- Mixed types
i = 7.0
i < 6.5
i < 3000000000
i > n
n = 9007199254740992
n = 9007199254740992D
d = 1.250
d > 0.049
d < x
i = '7'
digits = 7
day = '2024-02-29'
day < ts
ts >= '2023-01-31 12:30:00'
ts > DATE '2021-01-03'
ts = '2023-01-31T14:30:00+02:00'
ts < TIMESTAMP '1970-01-01 00:00:00'
ntz = ts
CAST(ts AS DATE) = DATE '1969-12-31'
year(day) = 2021

-- Text
S = 'Hello World'
s = "hello world"
s > 'Z'
s = ''
s LIKE 'Hello%'
s NOT LIKE 'H%'
s LIKE '%\\%\\_%'
s LIKE '___x'
s LIKE 'a%c'
s ILIKE 'hello%'
s RLIKE '^\\s+\\d+'
s = 'a,b\nc'
startswith(s, 'É')

-- Arithmetic and conditions
i % 2 = -1
-i > 0
i / 2 = 3.5
CASE WHEN i = 0 THEN false ELSE 14 / i = 2 END
i <> 0 AND 14 / i = 2
coalesce(n, i) = 2
