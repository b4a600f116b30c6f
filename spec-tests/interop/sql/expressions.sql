-- Arithmetic
i - 1
i + n
i / n
i DIV n
i % n
pmod(i, 3)
-x
x * 2
f + 1
f * 1.5
abs(i)
d + 1
d * d
d / 3
d % 0.3
CAST(d / 7 AS STRING)
CAST(d * i AS STRING)
CAST(CAST(d AS DECIMAL(38,10)) * CAST(d AS DECIMAL(38,10)) AS STRING)
round(d, 1)
round(x)
round(i DIV 2, -1)
floor(d)
ceil(d)
greatest(i, n)
least(x, 1)
i & 3
power(id, 2)
sqrt(id)

-- Conditions and null
CASE WHEN i > 0 THEN 'up' WHEN i < 0 THEN 'down' END
CASE i WHEN 7 THEN 1 WHEN 0 THEN 2.5 ELSE d END
if(flag, i, n)
coalesce(n, i, 0)
nullif(i, 7)
nvl(s, 'none')
nvl2(n, 1, 0)
isnan(x)
st.a + 1

-- Casts
CAST(x AS STRING)
CAST(f AS STRING)
CAST(f AS DOUBLE)
CAST(d AS STRING)
CAST(d AS INT)
CAST(d AS DECIMAL(10,1))
CAST(n AS DOUBLE)
CAST(digits AS INT)
CAST(digits AS DECIMAL(5,1))
CAST(digits AS DOUBLE)
CAST(flag AS INT)
CAST(flag AS STRING)
CAST(i AS BOOLEAN)
CAST(ts AS STRING)
CAST(ts AS DATE)
CAST(ts AS BIGINT)
CAST(id AS TIMESTAMP)
CAST(ntz AS TIMESTAMP)
CAST(day AS TIMESTAMP)
CAST(day AS STRING)
CAST(s AS BINARY)
CAST('2024-1-2' AS DATE)
CAST('2024-01-02 03:04' AS TIMESTAMP)
CAST('yes' AS BOOLEAN)
CAST(-2.7D AS INT)
TRY_CAST(s AS INT)
TRY_CAST(i AS TINYINT)

-- Text
upper(s)
lower(s)
length(s)
trim(s)
ltrim(s)
rtrim(s)
substring(s, 2, 3)
substring(s, -2)
substr(s, 0, 2)
left(s, 3)
right(s, 2)
concat(s, '-', i)
s || digits
concat_ws('/', s, digits, NULL)
replace(s, 'l', 'LL')
lpad(digits, 4, '0')
rpad(s, 3, '*')
instr(s, 'x')
reverse(s)
initcap(s)
contains(s, 'o W')
regexp_replace(s, '([a-z])', '<$1>')
regexp_extract(s, '(\\d+)', 1)
'it\'s'

-- Dates and times
year(ts)
quarter(day)
month(day)
day(ts)
dayofweek(day)
dayofyear(day)
weekofyear(day)
hour(ts)
minute(ntz)
second(ts)
extract(YEAR FROM day)
date_add(day, 1)
date_sub(day, id)
day + 1
datediff(day, DATE '2021-01-01')
add_months(day, 1)
last_day(day)
trunc(day, 'MM')
date_trunc('HOUR', ts)
date_trunc('WEEK', ts)
date_format(ts, 'yyyy-MM-dd-HH')
date_format(day, 'yyyy-MM')
to_date(ts)
to_date('01/02/2024', 'dd/MM/yyyy')
to_timestamp('2024-01-02 03:04:05')
unix_timestamp(ts)
ts + INTERVAL 1 DAY
day - INTERVAL 1 MONTH

-- Nested values
size(list)
list[0]
array_contains(list, 1)
named_struct('a', i)
array(i, 1)
