package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// screenshotsVariable names a folder in which to save pictures of the page.
const screenshotsVariable = "BINRAFT_SCREENSHOTS"

// browser is one tab. Any error or warning in its console fails the test, but for the failed requests that were expected.
type browser struct {
	tab context.Context

	mu       sync.Mutex
	expected []string
	problems []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("BINRAFT_CHROMIUM"), "chromium"))
	require.NoError(t, err, "run scripts/chromium.sh, or set BINRAFT_CHROMIUM")
	// The defaults turn background networking off, and pass --no-sandbox only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	b := &browser{tab: tab}
	messages := chromedp.Console(tab)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.hear(message)
		}
	})
	t.Cleanup(func() {
		closeTab()
		stop()
		listening.Wait()
		require.Empty(t, b.problems, "the browser's console")
	})
	b.do(t, chromedp.EmulateViewport(1280, 900))
	return b
}

func (b *browser) hear(message chromedp.ConsoleMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	expected := message.Source == "network" && slices.ContainsFunc(b.expected, func(part string) bool { return strings.Contains(message.Text, part) })
	if !expected && (message.IsException() || message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning) {
		b.problems = append(b.problems, fmt.Sprintf("%s (%s:%d)", message, message.URL, message.Line+1))
	}
}

// expectFailedRequests lets the browser report requests that fail in these ways, until the next call.
func (b *browser) expectFailedRequests(parts ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expected = parts
}

func run[T any](t *testing.T, b *browser, action chromedp.Action[T]) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, testbed.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(t, err)
	return result
}

func (b *browser) do(t *testing.T, steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	run(t, b, chromedp.Steps(steps...))
}

func (b *browser) holds(t *testing.T, expression string) bool {
	t.Helper()
	return run(t, b, chromedp.Evaluate[bool](expression))
}

func (b *browser) await(t *testing.T, expression string) {
	t.Helper()
	testbed.Eventually(t, expression, func() error {
		if !b.holds(t, expression) {
			return fmt.Errorf("the page reads:\n%s", run(t, b, chromedp.Evaluate[string]("document.body.innerText")))
		}
		return nil
	})
}

// see waits until the element is visible and holds each text.
func (b *browser) see(t *testing.T, selector string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		b.await(t, fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && e.textContent.includes(%q))", selector, text))
	}
}

// press works a control by keyboard, once it is there and enabled.
func (b *browser) press(t *testing.T, selector string) {
	t.Helper()
	b.focus(t, selector)
	b.do(t, chromedp.KeyEvent("\r"))
}

// pressAndReload works a control that reloads the page, and waits for the new one.
func (b *browser) pressAndReload(t *testing.T, selector string) {
	t.Helper()
	b.reloadBy(t, func() { b.press(t, selector) })
}

// leaveBy runs a script that leads to another page, and waits for that.
func (b *browser) leaveBy(t *testing.T, script string) {
	t.Helper()
	b.reloadBy(t, func() { b.do(t, chromedp.Evaluate[chromedp.Void]("void setTimeout(() => { "+script+" })")) })
}

// reloadBy waits for the page that act leads to. Meanwhile a script may find no page to run in.
func (b *browser) reloadBy(t *testing.T, act func()) {
	t.Helper()
	b.do(t, chromedp.Evaluate[chromedp.Void]("void (window.beforeReload = true, addEventListener('pagehide', () => { window.beforeReload = false }))"))
	act()
	testbed.Eventually(t, "the page to reload", func() error {
		loaded, err := chromedp.Run(b.tab, chromedp.Evaluate[bool]("!window.beforeReload && document.readyState === 'complete'"))
		if err == nil && !loaded {
			err = errors.New("it has not")
		}
		return err
	})
}

// toggle ticks or unticks a box by keyboard.
func (b *browser) toggle(t *testing.T, selector string) {
	t.Helper()
	b.focus(t, selector)
	b.do(t, chromedp.KeyEvent(" "))
}

// typeIn replaces a field's text. A "\r" at its end submits the form.
func (b *browser) typeIn(t *testing.T, selector, text string) {
	t.Helper()
	b.focus(t, selector)
	b.do(t, chromedp.Evaluate[chromedp.Void]("document.activeElement.select()"))
	text, submit := strings.CutSuffix(text, "\r")
	_, err := chromedp.Call(b.tab, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(t, err)
	if submit {
		b.do(t, chromedp.KeyEvent("\r"))
	}
}

func (b *browser) focus(t *testing.T, selector string) {
	t.Helper()
	b.await(t, fmt.Sprintf("document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q)", selector))
}

func (b *browser) setColorScheme(t *testing.T, scheme string) {
	t.Helper()
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(t, err)
}

// saveDownloads returns the folder in which each download appears once it is whole.
func (b *browser) saveDownloads(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	_, err := chromedp.CallBrowser(b.tab, cdpbrowser.SetDownloadBehavior,
		cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: dir})
	require.NoError(t, err)
	return dir
}

func (b *browser) screenshot(t *testing.T, name string) {
	t.Helper()
	if dir := os.Getenv(screenshotsVariable); dir != "" {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".png"), run(t, b, chromedp.FullScreenshot(100)), 0o600))
	}
}
