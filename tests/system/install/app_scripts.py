"""What a script in an app's page could try, on a host name that it shares with the console."""

_TRY_THE_CONSOLE = """async (url) => {
    const works = (call) => call.then(() => true, () => false);
    const socket = new WebSocket(`${url.replace("http", "ws")}/live/jobs/`);
    const opening = new Promise((onopen, onerror) => Object.assign(socket, {onopen, onerror}));
    const unread = {mode: "no-cors", credentials: "include"};
    return {
        cookies: /sessionid|csrftoken|caraway/.test(document.cookie),
        socket: await works(opening),
        call: await works(fetch(`${url}/api/v1/pool`, {credentials: "include"})),
        embedding: await works(fetch(`${url}/api/v1/pool`, unread)),
        pages: (await fetch("/jobs/")).ok,
    };
}"""
_PLANT = """(names) => {
    const secure = location.protocol === "https:" ? "; Secure" : "";
    for (const name of names)
        for (const path of ["/", "/jobs/"]) document.cookie = `${name}=planted; Path=${path}${secure}`;
}"""


def console_ways_open_to(page, console):
    return [way for way, is_open in page.evaluate(_TRY_THE_CONSOLE, console).items() if is_open]


def plant_cookies(page, *names):
    page.evaluate(_PLANT, names)
