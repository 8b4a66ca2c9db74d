# Writes the price list that customers see.
. ./checkout.sh

for net in 500 1999 2500 3000 3500 4000 4200 4400 4600 4800 5000 8000; do
    echo "An order of $(money "$net") costs $(total "$net")"
done > prices.txt

echo "Wrote prices.txt"
