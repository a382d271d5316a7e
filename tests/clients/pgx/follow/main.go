// Follows a subscription with pgx.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
)

const declare = "DECLARE c SUBSCRIPTION CURSOR FOR s SINCE "

func follow(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err == nil {
		_, err = conn.Exec(ctx, declare+"begin()")
	}
	for err == nil {
		var id, time int64
		var op string
		row := conn.QueryRow(ctx, "FETCH 1 FROM c WITH (timeout = '10 ms')")
		if err = row.Scan(&id, &op, &time); err != nil {
			break
		}
		fmt.Println(id, op)
		if _, err = conn.Exec(ctx, "CLOSE c"); err == nil {
			_, err = conn.Exec(ctx, declare+"$1", time+1)
		}
	}
	return err
}

func main() {
	if err := follow(context.Background()); !errors.Is(err, pgx.ErrNoRows) {
		panic(err)
	}
}
