package main

import (
	"context"
	"fmt"
	"strings"
	"time"
)

const script = `You wrote %q. I am a stand-in, not a language model, and I always say this. ` +
	`Each word is committed to PostgreSQL before you see it. Reload the page now, and the answer carries on ` +
	`where it was. Press Stop, and I stop at once, while the words so far are kept. However this answer ends, ` +
	`a job then saves it to a table. That is all I have to say.`

// standInModel recites a script a word at a time. Replace it with a call to a real model.
type standInModel struct{ pace time.Duration }

func (m standInModel) generate(ctx context.Context, prompt string, emit func(token string) error) error {
	for word := range strings.SplitAfterSeq(fmt.Sprintf(script, prompt), " ") {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(m.pace):
		}
		if err := emit(word); err != nil {
			return err
		}
	}
	return nil
}
