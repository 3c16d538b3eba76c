"""Photographs a trace of examples/server in Perfetto's UI. Run it through scripts/picture.

    picture.py UI_FOLDER TRACE PICTURE
"""

import io
import shutil
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from PIL import Image
from playwright.sync_api import Page, Route, sync_playwright

WIDTH, HEIGHT = 1200, 900

# Keeps the workers, the batches and three requests, zooms to where the stall ends, and selects a
# request's wait so that its arrow is drawn.
ARRANGE = """async () => {
  const trace = app.trace;
  const first = async sql => (await trace.engine.query(sql)).iter({});
  const reload = await first("SELECT ts + dur AS end FROM slice WHERE name = 'reload model'");
  const end = BigInt(reload.get('end'));
  const wait = await first(`SELECT s.id FROM slice s JOIN track t ON t.id = s.track_id
    WHERE s.name = 'wait_batch' AND t.name = 'request #01' AND s.ts > ${end} ORDER BY s.ts`);
  const tracks = (trace.workspace ?? trace.currentWorkspace).flatTracks;
  for (const track of tracks) {
    track.expand();
    const isShown = /worker.*default|batch #|request #0[123]$/.test(track.name);
    if (!track.hasChildren && !isShown) track.remove();
  }
  trace.selection.selectSqlEvent('slice', Number(wait.get('id')), {scrollToSelection: false});
  trace.scrollTo({time: {start: end - 6000000n, end: end + 31000000n, viewPercentage: 1}});
}"""


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def open_trace(page: Page, address: str, trace: str) -> None:
    def only_our_server(route: Route) -> None:
        if route.request.url.startswith(f"http://{address}/"):
            route.continue_()
        else:
            route.abort()

    page.route("**/*", only_our_server)
    page.route_web_socket("**/*", lambda socket: socket.close())
    page.goto(f"http://{address}/")
    page.wait_for_timeout(3000)
    page.set_input_files("input.trace_file", trace)
    page.wait_for_function("window.app?.trace", timeout=90_000)
    page.wait_for_timeout(3000)
    for button in page.get_by_text("OK", exact=True).all():
        button.click()
    page.keyboard.press("Escape")


def photograph(page: Page) -> Image.Image:
    """The process's rows alone, without the rest of the UI."""
    page.evaluate(ARRANGE)
    page.wait_for_timeout(3000)
    rows = page.locator(".pf-track__children").last.bounding_box()
    if not rows:
        sys.exit("the UI shows no rows")
    return Image.open(io.BytesIO(page.screenshot(clip=rows)))


def main() -> None:
    ui, trace, picture = sys.argv[1:]
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=ui))
    Thread(target=server.serve_forever, daemon=True).start()
    address = f"127.0.0.1:{server.server_port}"
    # The UI looks for other services. Whatever escapes the routes ends at our own server.
    confined = [
        "--disable-background-networking",
        f"--proxy-server={address}",
        f"--proxy-bypass-list=<-loopback>;{address}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=confined)
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        open_trace(page, address, trace)
        image = photograph(page)
    image.convert("RGB").quantize(128).save(picture, optimize=True)


if __name__ == "__main__":
    main()
