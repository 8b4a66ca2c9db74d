. ./checkout.sh

status=0

# The arguments are the test's name, the function that it is about, the expected total and the actual one.
check() {
    if [ "$3" = "$4" ]; then
        echo "ok   $1"
    else
        echo "FAIL $1: expected $3, got $4"
        start=$(grep -n "^$2()" checkout.sh | cut -d: -f1)
        echo "checkout.sh:$((start + 1)): expected a total of $3, got $4"
        status=1
    fi
}

check "a small order" total 16.80 "$(total 1000)"
check "tax is rounded" vat 28.69 "$(total 1999)"
check "50.00 ships free" shipping 59.50 "$(total 5000)"

exit $status
