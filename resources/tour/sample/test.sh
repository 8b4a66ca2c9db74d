. ./checkout.sh

status=0

check() {
    if [ "$2" = "$3" ]; then
        echo "ok   $1"
    else
        echo "FAIL $1: expected $2, got $3"
        status=1
    fi
}

check "a small order" 16.80 "$(total 1000)"
check "tax is rounded" 28.69 "$(total 1999)"
check "50.00 ships free" 59.50 "$(total 5000)"

exit $status
