#include "http.h"

#include <httplib.h>

#include <charconv>

namespace server {
namespace {

using httplib::Request;
using httplib::Response;
using opreg::Require;
using opreg::Str;

constexpr char kJsonSizeHeader[] = "Inference-Header-Content-Length";
// With the charset, httplib does not compress it, which would take longer than most models do.
constexpr char kJsonType[] = "application/json; charset=utf-8";
// So much of a request that is too large is still read, and dropped. Most clients see no answer
// until they have sent everything.
constexpr size_t kMostDropped = size_t{64} << 20;

class TooLarge : public opreg::Error {
 public:
  explicit TooLarge(size_t limit)
      : Error(Str("the request is larger than the limit of ", limit, " bytes")) {}
};

// The status and the message for an exception.
std::pair<int, std::string> Explain(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const NotFound& error) {
    return {404, error.what()};
  } catch (const TooLarge& error) {
    return {413, error.what()};
  } catch (const opreg::MemoryLimitExceeded& error) {
    return {503, error.what()};
  } catch (const opreg::DeviceOutOfMemory& error) {
    return {503, error.what()};
  } catch (const opreg::DeviceFailed& error) {
    return {503, error.what()};
  } catch (const opreg::DeadlineExceeded& error) {
    return {504, error.what()};
  } catch (const opreg::Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "out of memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

// Answers, and hangs up, since the rest of the body would be taken for the next request. httplib
// does that only when a content provider fails.
void RefuseUnread(Response& response, int status, std::string_view message) {
  const std::string text = EncodeError(message);
  response.status = status;
  response.set_header("Connection", "close");
  response.set_content_provider(text.size(), kJsonType, [text](size_t, size_t, auto& sink) {
    sink.write(text.data(), text.size());
    return false;
  });
}

std::optional<size_t> NumberIn(const Request& request, const char* header) {
  if (!request.has_header(header)) return std::nullopt;
  const std::string text = request.get_header_value(header);
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  Require(error == std::errc() && *end == '\0', "expected a number in ", header, ", found '", text,
          "'");
  return number;
}

// httplib's own limit would miss chunked bodies, and count compressed ones before they grow.
std::string ReadBody(const Request& request, const httplib::ContentReader& read, size_t limit) {
  const std::optional<size_t> length = NumberIn(request, "Content-Length");
  if (!length && !request.has_header("Transfer-Encoding")) return "";
  if (length > limit + kMostDropped) throw TooLarge(limit);
  Require(!request.is_multipart_form_data(), "expected JSON, found a multipart form");
  std::string body;
  body.reserve(std::min(length.value_or(0), limit));
  size_t total = 0;
  const bool is_whole = read([&](const char* data, size_t size) {
    total += size;
    if (total <= limit) body.append(data, size);
    return total <= limit + kMostDropped;
  });
  if (total > limit) throw TooLarge(limit);
  Require(is_whole, "the body is cut short, or is not in its Content-Encoding");
  return body;
}

Message Infer(const Served& served, const Message& message, std::chrono::microseconds timeout) {
  const auto start = std::chrono::steady_clock::now();
  const InferRequest request = DecodeRequest(served.model, message);
  std::vector<opreg::TensorView> inputs;
  inputs.reserve(request.inputs.size());
  for (const opreg::Tensor& input : request.inputs) inputs.push_back(input.view());
  const auto deadline = start + std::min(request.timeout, timeout);
  return EncodeResponse(served, request, served.model.Run(inputs, {.deadline = deadline}));
}

// Thread-safe once it listens.
class HttpServer : public httplib::Server {
 public:
  HttpServer(Repository& repository, const HttpOptions& options);

  int Bind();  // Returns the port.

 private:
  template <typename Answer>  // Message(const Request&)
  void OnGet(const std::string& pattern, Answer answer) {
    Get(pattern,
        [=](const Request& request, Response& response) { Send(answer(request), response); });
  }

  template <typename Answer>  // Message(const Request&, std::string body)
  void OnPost(const std::string& pattern, Answer answer) {
    Post(pattern,
         [=, this](const Request& request, Response& response, const httplib::ContentReader& read) {
           std::string body;
           try {
             body = ReadBody(request, read, options_.max_request_bytes);
           } catch (const std::exception&) {
             const auto [status, message] = Explain(std::current_exception());
             return RefuseUnread(response, status, message);
           }
           Send(answer(request, std::move(body)), response);
         });
  }

  static void Send(Message message, Response& response) {
    response.set_header("Content-Type", message.json_size ? "application/octet-stream" : kJsonType);
    if (message.json_size) response.set_header(kJsonSizeHeader, Str(*message.json_size));
    response.body = std::move(message.text);
  }

  void AddRoutes(Repository& repository);

  const HttpOptions options_;
};

HttpServer::HttpServer(Repository& repository, const HttpOptions& options) : options_(options) {
  new_task_queue = [this] { return new httplib::ThreadPool(options_.connections); };
  set_tcp_nodelay(true);
  set_keep_alive_max_count(1000);
  // The default would let a second server share the port unnoticed.
  set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  set_exception_handler(
      [](const Request&, Response& response, const std::exception_ptr& exception) {
        const auto [status, message] = Explain(exception);
        response.status = status;
        Send({EncodeError(message)}, response);
      });
  // For other methods, httplib would read a body of any size.
  set_pre_routing_handler([](const Request& request, Response& response) {
    const std::string& method = request.method;
    if (method == "GET" || method == "HEAD" || method == "POST") return HandlerResponse::Unhandled;
    response.set_header("Allow", "GET, HEAD, POST");
    RefuseUnread(response, 405, Str("expected GET or POST, found ", method));
    return HandlerResponse::Handled;
  });
  AddRoutes(repository);
}

void HttpServer::AddRoutes(Repository& repository) {
  const std::string model = "/v2/models/([^/]+)(?:/versions/([^/]+))?";
  const auto find = [&](const Request& request) {
    return repository.Find(request.matches[1], request.matches[2]);
  };
  OnPost(model + "/infer", [=, this](const Request& request, std::string body) {
    const Message message = {std::move(body), NumberIn(request, kJsonSizeHeader)};
    return Infer(*find(request), message, options_.timeout);
  });
  OnGet(model,
        [=](const Request& request) { return Message{EncodeModelMetadata(*find(request))}; });
  OnGet(model + "/ready", [=](const Request& request) {
    find(request);
    return Message{R"({"ready":true})"};
  });
  OnGet("/v2/?", [](const Request&) { return Message{EncodeServerMetadata()}; });
  OnGet("/v2/health/(live|ready)", [](const Request& request) {
    return Message{Str("{\"", request.matches.str(1), "\":true}")};
  });

  OnPost("/v2/repository/index", [&](const Request&, const std::string&) {
    return Message{EncodeIndex(repository.Versions())};
  });
  OnPost("/v2/repository/models/([^/]+)/load",
         [&](const Request& request, const std::string& body) {
           CheckLoadRequest(body);
           repository.Load(request.matches[1]);
           return Message{"{}"};
         });
  OnPost("/v2/repository/models/([^/]+)/unload", [&](const Request& request, const std::string&) {
    repository.Unload(request.matches[1]);
    return Message{"{}"};
  });

  const auto unknown = [](const Request& request, const auto&...) -> Message {
    throw NotFound(Str("there is no ", request.method, " ", request.path));
  };
  OnGet(R"([\s\S]*)", unknown);
  OnPost(R"([\s\S]*)", unknown);
}

int HttpServer::Bind() {
  int port = options_.port;
  if (port == 0) {
    port = bind_to_any_port(options_.host);
  } else if (!bind_to_port(options_.host, port)) {
    port = -1;
  }
  Require(port > 0, "cannot listen on port ", options_.port, " of ", options_.host);
  ::listen(svr_sock_, SOMAXCONN);  // httplib asks for 5, and a burst of more would wait a second.
  return port;
}

}  // namespace

void Serve(Repository& repository, const HttpOptions& options,
           const std::function<void(int)>& wait) {
  HttpServer server(repository, options);
  const int port = server.Bind();
  const std::jthread listener([&] { server.listen_after_bind(); });
  while (!server.is_running()) std::this_thread::yield();  // Until then, stop() would do nothing.
  wait(port);
  server.stop();
}

}  // namespace server
