# Prices for a small shop. All amounts are in cents.

VAT_PERCENT=19
FREE_SHIPPING_FROM=5000

# The tax on a net amount, to the nearest cent.
vat() {
    echo $(( $1 * VAT_PERCENT / 100 ))
}

# An amount as people read it: 1999 becomes 19.99.
money() {
    printf '%d.%02d\n' $(( $1 / 100 )) $(( $1 % 100 ))
}

# What it costs to send an order of this net amount.
shipping() {
    if [ "$1" -gt "$FREE_SHIPPING_FROM" ]; then
        echo 0
    else
        echo 490
    fi
}

total() {
    money $(( $1 + $(vat "$1") + $(shipping "$1") ))
}
